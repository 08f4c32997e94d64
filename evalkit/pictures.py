"""Pictures of any depth as plain bytes, so that a trainer and its report see the same thing."""

import numpy as np
from PIL import Image


def eight_bit(image: Image.Image) -> Image.Image:
    """`image` in mode L or RGB, with white behind anything transparent."""
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these at 255. Stretching each file would hide which of them are dark.
        values = np.nan_to_num(np.asarray(image, np.float32))
        whites = {"F": (1, 255), "I": (255,)}.get(image.mode, ())
        white = next((white for white in whites if values.max() <= white), 65535)
        return Image.fromarray(np.clip(values * (255 / white) + 0.5, 0, 255).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)
