"""A tiny random text-and-image model, saved as the hub's are."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["red", "green", "blue", "yellow", "square", "circle", "triangle", "left", "right"]


def save_two_halves(folder, family="siglip"):
    vocabulary = {word: number for number, word in enumerate(["<pad>", "<unk>", *WORDS, "<end>"])}
    end = vocabulary["<end>"]
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A <end>", special_tokens=[("<end>", end)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)

    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = small | {"vocab_size": end + 1, "max_position_embeddings": 16}
    text |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": end}
    halves = {"text_config": text, "vision_config": small | {"image_size": 32, "patch_size": 8}}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        if family == "siglip":
            model = transformers.SiglipModel(transformers.SiglipConfig(**halves))
            processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
        else:
            model = transformers.CLIPModel(transformers.CLIPConfig(**halves, projection_dim=32))
            processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
