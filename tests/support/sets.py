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


# In these, a mark is a class, "box" or "polygon", and its corners or points.


def write_labelme(file, image, marks, shape=SHAPE):
    shapes = [
        {"label": name, "shape_type": kind.replace("box", "rectangle"), "points": points.tolist()}
        for name, kind, points in marks
    ]
    size = {"imageHeight": shape[0], "imageWidth": shape[1]}
    write(file, json.dumps({"shapes": shapes, "imagePath": image, **size}, indent=2))


def write_voc(file, image, marks, shape=SHAPE):
    def outline(kind, points):
        if kind == "box":
            corners = zip(("xmin", "ymin", "xmax", "ymax"), points.ravel(), strict=True)
            return f"<bndbox>{''.join(f'<{n}>{x}</{n}>' for n, x in corners)}</bndbox>"
        return f"<polygon>{''.join(f'<pt><x>{x}</x><y>{y}</y></pt>' for x, y in points)}</polygon>"

    objects = "".join(f"<object><name>{x[0]}</name>{outline(*x[1:])}</object>\n" for x in marks)
    size = f"<size><width>{shape[1]}</width><height>{shape[0]}</height></size>"
    write(file, f"<annotation>\n<filename>{image}</filename>\n{size}\n{objects}</annotation>\n")


def write_cvat(file, image, marks, shape=SHAPE):
    def element(name, kind, points):
        if kind == "box":
            (x0, y0), (x1, y1) = points
            return f'<box label="{name}" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"/>\n'
        return f'<polygon label="{name}" points="{";".join(f"{x},{y}" for x, y in points)}"/>\n'

    start = f'<image id="0" name="{image}" width="{shape[1]}" height="{shape[0]}">'
    shapes = "".join(element(*mark) for mark in marks)
    write(file, f"<annotations>\n{start}\n{shapes}</image>\n</annotations>\n")
