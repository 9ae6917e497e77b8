"""A colored disc on a noisy ground."""

from PIL import Image, ImageDraw

COLOURS = {"red": (220, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 220), "yellow": (220, 220, 40)}
GROUNDS = {"night": 10, "day": 200}


def draw_disc(random, colour, light, size, across, margin):
    picture = Image.fromarray((GROUNDS[light] + random.integers(40, size=(size, size, 3))).astype("uint8"))
    left, top = random.integers(2, margin, 2)
    ImageDraw.Draw(picture).ellipse([left, top, left + across, top + across], COLOURS[colour])
    return picture
