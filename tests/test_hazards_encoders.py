"""An encoder's features are what its own processor and pooled output give, twice in a row and in any batch."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from PIL import Image
from torch import nn

import concept_geom as cg
from concept_geom.data.inputs.images import Images
from concept_geom.data.inputs.pixels import Preprocessing
from concept_geom.models.encoders.depths import at_depths
from concept_geom.models.encoders.encoder import Encoder, build_network, make_encoder
from concept_geom.models.encoders.hugging_face import Transformer
from concept_geom.models.encoders.renaming import installed_weights

pytestmark = pytest.mark.filterwarnings("error::concept_geom.errors.ConceptWarning")

LAYERS = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2, initializer_range=0.2)
VIT = dict(LAYERS, image_size=32, patch_size=8)
SQUARE, LARGER = {"height": 32, "width": 32}, {"height": 40, "width": 40}
CROPPED = dict(size={"shortest_edge": 37}, crop_size=SQUARE)


def pooled(output):
    return output.pooler_output.flatten(1)


def class_token(output):
    return output.last_hidden_state[:, 0]


def mean_patch(output):
    return output.last_hidden_state.mean(1)


def tiny(name, **config):
    return getattr(hf, f"{name}Model")(getattr(hf, f"{name}Config")(**config))


def unmasked(model):
    model.config.mask_ratio = 0.0
    return model


# Each gives a model, its processor, and the feature of its output.
ARCHITECTURES = {
    "vit": lambda: (tiny("ViT", **VIT), hf.ViTImageProcessor(size=SQUARE), class_token),
    "mae": lambda: (tiny("ViTMAE", **VIT), hf.ViTImageProcessor(size=SQUARE), class_token),
    "msn": lambda: (tiny("ViTMSN", **VIT), hf.ViTImageProcessor(size=SQUARE, do_normalize=False), class_token),
    "ijepa": lambda: (tiny("IJepa", **VIT), hf.ViTImageProcessor(size=SQUARE), mean_patch),
    "deit": lambda: (tiny("DeiT", **VIT), hf.DeiTImageProcessor(size=LARGER, crop_size=SQUARE), class_token),
    "beit": lambda: (tiny("Beit", **VIT), hf.BeitImageProcessor(size=SQUARE, do_center_crop=False), pooled),
    "dinov2": lambda: (tiny("Dinov2", **VIT), hf.BitImageProcessor(**CROPPED), pooled),
    "clip": lambda: (
        hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**VIT, projection_dim=8)),
        hf.CLIPImageProcessor(**CROPPED),
        lambda output: output.image_embeds,
    ),
    "siglip": lambda: (tiny("SiglipVision", **VIT), hf.SiglipImageProcessor(size=SQUARE), pooled),
    "naflex": lambda: (
        tiny("Siglip2Vision", **LAYERS, patch_size=8, num_patches=16),
        hf.Siglip2ImageProcessor(patch_size=8, max_num_patches=16),
        pooled,
    ),
    "swin": lambda: (
        tiny("Swin", image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2),
        hf.ViTImageProcessor(size=SQUARE),
        pooled,
    ),
    "resnet": lambda: (
        tiny("ResNet", embedding_size=8, hidden_sizes=[8], depths=[1]),
        hf.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.9),
        pooled,
    ),
    "efficientnet": lambda: (
        tiny("EfficientNet", width_coefficient=0.1, depth_coefficient=0.1, hidden_dim=128, initializer_range=0.5),
        hf.EfficientNetImageProcessor(size=SQUARE, include_top=True, resample=2),
        pooled,
    ),
    "mobilevit": lambda: (
        tiny("MobileViT", hidden_sizes=[8] * 3, neck_hidden_sizes=[8] * 7, initializer_range=0.3),
        hf.MobileViTImageProcessor(**CROPPED),
        pooled,
    ),
    "segformer": lambda: (
        tiny("Segformer", depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4),
        hf.SegformerImageProcessor(size=SQUARE),
        lambda output: output.last_hidden_state.mean((2, 3)),
    ),
}


def photographs(*sizes):
    random = np.random.default_rng(0)
    return [Image.fromarray(random.integers(0, 256, (4, 5, 3), np.uint8)).resize(size, 3) for size in sizes]


def features_of(encoder, photos):
    with torch.no_grad():
        return encoder.eval()(Images(photos).reader(encoder.preprocessing)(np.arange(len(photos))))


def assert_features(encoder, photos, expected):
    ours = features_of(encoder, photos)
    # Two libraries' resampling may differ by one level of 255.
    assert (ours - expected).norm() < 0.03 * (expected - expected.mean(0)).norm()
    assert torch.equal(features_of(encoder, photos), ours)
    torch.testing.assert_close(features_of(encoder, photos[1:2]), ours[1:2], rtol=1e-3, atol=1e-4 * ours.abs().max())

    recipe = json.loads(json.dumps(encoder.recipe))
    rebuilt = Encoder(build_network(recipe), recipe, encoder.preprocessing)
    rebuilt.load_state_dict(installed_weights(rebuilt, encoder.state_dict()))
    torch.testing.assert_close(features_of(rebuilt, photos), ours, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_hugging_face_features_are_the_models_own(name, tmp_path):
    torch.manual_seed(0)
    model, processor, feature = ARCHITECTURES[name]()
    model.eval().save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    photos = photographs(*[(90, 60)] * 3) if name == "naflex" else photographs((90, 60), (61, 83), (75, 52))
    with torch.no_grad():
        expected = feature(unmasked(model)(**processor(photos, return_tensors="pt")))
    assert_features(make_encoder(f"hf:{tmp_path}", Images(photos), frozen=True), photos, expected)
    if name == "naflex":
        with pytest.warns(cg.ConceptWarning, match="stretched"):
            make_encoder(f"hf:{tmp_path}", Images(photographs((90, 60), (60, 90))), frozen=True)


@pytest.mark.parametrize(
    ("name", "mode"), [("test_resnet", "center"), ("test_vit", "center"), ("test_convnext", "squash")]
)
def test_timm_features_are_the_models_own(name, mode, tmp_path):
    model = timm.create_model(name).eval()
    model.pretrained_cfg |= {"crop_mode": mode, "crop_pct": 0.95}
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photos = photographs((320, 240), (181, 263), (200, 200))
    with torch.no_grad():
        expected = model.forward_head(model.forward_features(torch.stack([*map(transform, photos)])), pre_logits=True)
    encoder = make_encoder(str(tmp_path), Images(photos), frozen=True)
    assert_features(encoder, photos, expected)
    torch.testing.assert_close(features_of(encoder, photos), expected, rtol=1e-3, atol=1e-4)


def deep_features(network, kind):
    encoder = at_depths(Encoder(network, {"type": kind}, Preprocessing("images", (3, 32, 32))).eval())
    x = encoder.example(3)
    return 2 * x - 1, encoder(x)[:, encoder.blocks[0] :]


DEEP = dict(VIT, num_hidden_layers=4)
STAGES = dict(image_size=32, depths=[1] * 4)


@pytest.mark.parametrize(
    ("name", "config", "class_token", "patches"),
    [
        ("Dinov2", DEEP, True, slice(1, None)),
        ("Dinov2WithRegisters", dict(DEEP, num_register_tokens=3), True, slice(4, None)),
        ("DeiT", DEEP, True, slice(2, None)),
        ("Yolos", dict(DEEP, image_size=[32, 32], num_detection_tokens=5), True, slice(1, -5)),
        ("SiglipVision", DEEP, False, slice(None)),
        ("IJepa", DEEP, False, slice(None)),
        ("Swin", dict(STAGES, patch_size=2, embed_dim=8, num_heads=[1] * 4, window_size=2), False, slice(None)),
    ],
)
def test_hugging_face_tokens_are_split_as_the_model_splits_them(name, config, class_token, patches):
    model = tiny(name, **config)
    x, ours = deep_features(Transformer(model), "hf")
    states = model(x, output_hidden_states=True).hidden_states[1:]
    blocks = [[state[:, 0]] * class_token + [state[:, patches].mean(1)] for state in states]
    torch.testing.assert_close(ours, torch.cat(sum(blocks, []), 1))


@pytest.mark.parametrize(
    ("name", "options", "class_token", "first_patch"),
    [
        ("test_vit", dict(reg_tokens=3), True, 4),
        ("test_vit", dict(reg_tokens=2, class_token=False, global_pool="avg"), False, 2),
        ("test_vit", dict(class_token=False, global_pool="map"), False, 0),
        ("vit_relpos_small_patch16_224", dict(embed_dim=12), False, 0),
        ("deit_tiny_distilled_patch16_224", dict(embed_dim=12), True, 2),
    ],
)
def test_timm_tokens_are_split_as_the_model_splits_them(name, options, class_token, first_patch):
    model, states = timm.create_model(name, num_classes=0, img_size=32, depth=4, **options), []
    x, ours = deep_features(model, "timm")
    for block in model.blocks:
        block.register_forward_hook(lambda _, __, state: states.append(state))
    model(x)
    blocks = [[state[:, 0]] * class_token + [state[:, first_patch:].mean(1)] for state in states]
    torch.testing.assert_close(ours, torch.cat(sum(blocks, []), 1))


def test_an_encoder_keeps_its_pixel_statistics_where_its_network_is():
    encoder = Encoder(nn.Conv2d(3, 4, 3, device="meta"), {"type": "custom"}, Preprocessing("images", (3, 8, 8)))
    assert at_depths(encoder).pixel_mean.is_meta


def test_loading_leaves_the_warnings_and_bars_of_transformers(tmp_path):
    for part in ARCHITECTURES["vit"]()[:2]:
        part.save_pretrained(tmp_path)
    hf.logging.set_verbosity_warning()
    hf.logging.enable_progress_bar()
    build_network(make_encoder(f"hf:{tmp_path}", Images(photographs((8, 8))), frozen=True).recipe)
    assert hf.logging.get_verbosity() == hf.logging.WARNING and hf.logging.is_progress_bar_enabled()


@pytest.mark.parametrize("width", [16, 4])  # with 4, the map's sides and its channels are equally long
def test_an_own_module_with_channels_last_is_averaged_over_its_sides(width):
    layout = dict(img_size=64, embed_dim=width, depths=(1, 1), num_heads=(1, 1), window_size=4)
    swin = timm.models.SwinTransformer(**layout, num_classes=0, global_pool="").eval()
    photos = photographs((64, 64), (64, 64))
    maps = swin(torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2) / 255)
    assert maps.shape == (2, 8, 8, 2 * width)
    torch.testing.assert_close(features_of(make_encoder(swin, Images(photos)), photos), maps.mean((1, 2)))


@pytest.mark.parametrize(("channels", "size"), [(8, (10, 10)), (4, (18, 10)), (20, (30, 20))])
def test_an_own_module_with_channels_first_stays_so(channels, size):
    assert make_encoder(nn.Conv2d(3, channels, 3), Images(photographs(size))).width() == channels


def test_a_random_encoder_is_pointed_out():
    class Masking(nn.Conv2d):
        def forward(self, x):
            return super().forward(x * (torch.rand_like(x) < 0.5))

    with pytest.warns(cg.ConceptWarning, match="other features each time"):
        make_encoder(Masking(3, 4, 3), Images(photographs((8, 8))))
