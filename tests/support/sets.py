"""Small labelled sets on disk."""

import json

import numpy as np
from PIL import Image
from scipy import ndimage

SHAPE = (96, 128)
SQUARE = [20, 10, 40, 10, 40, 30, 20, 30]


def texture(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 1)
    return 128 + 25 * noise / noise.std()


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(path)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def square_mask():
    mask = np.zeros(SHAPE, bool)
    mask[10:30, 20:40] = True
    return mask


def write_coco(file, labels, categories=("stenosis",)):
    """`labels` maps each image's file name to its annotations; categories count from 1."""
    images = [
        {"id": 100 - index, "file_name": name, "height": SHAPE[0], "width": SHAPE[1]}
        for index, name in enumerate(labels)
    ]
    annotations = [
        {"id": 1, "image_id": image["id"], "category_id": 1} | annotation
        for image in images
        for annotation in labels[image["file_name"]]
    ]
    names = [{"id": index, "name": name} for index, name in enumerate(categories, 1)]
    write(file, json.dumps({"images": images, "annotations": annotations, "categories": names}))
