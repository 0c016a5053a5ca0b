"""The colours of the picture, which the SEG's segments share."""

Colour = tuple[int, int, int]
"""Red, green and blue."""

PAGE: Colour = (13, 17, 23)
CARD: Colour = (24, 30, 39)
RULE: Colour = (48, 57, 69)
SPAN: Colour = (52, 49, 42)
TEXT: Colour = (236, 240, 245)
MUTED: Colour = (148, 160, 176)
REGION: Colour = (255, 186, 66)
LUMEN: Colour = (64, 208, 255)
MLD: Colour = (255, 96, 110)
