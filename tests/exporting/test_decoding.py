import struct

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from keras_frcnn.exporting.decoding import decode_upright
from keras_frcnn.images import read_image
from tests.exporting.helpers import encode, photo

PIXELS = photo(21, 34)


@pytest.fixture(scope="module")
def decode():
    traced = tf.function(decode_upright, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    return lambda content: traced(content).numpy()


def with_segment(jpeg, marker, content):
    return jpeg[:2] + struct.pack(">HH", marker, len(content) + 2) + content + jpeg[2:]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_every_orientation_is_undone(decode, kind, byte_order):
    for orientation in range(10):  # 0 and 9 mean nothing, and count as upright.
        content = encode(PIXELS, kind, orientation, byte_order, lossless=True)
        np.testing.assert_array_equal(decode(content), read_image(content) if kind == "JPEG" else PIXELS)


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        *((mode, "JPEG", {}) for mode in ("L", "CMYK")),
        ("RGB", "JPEG", {"progressive": True}),
        *((mode, "PNG", {}) for mode in ("1", "L", "LA", "P", "RGBA")),
        *((mode, "WEBP", {}) for mode in ("RGB", "RGBA")),
        *((mode, "BMP", {}) for mode in ("RGB", "RGBA", "L")),
        ("P", "GIF", {}),
    ],
)
def test_each_kind_of_file_gives_the_pixels_that_detect_sees(decode, mode, kind, options):
    image = Image.fromarray(PIXELS).convert(mode)
    if "A" in mode:
        image.putalpha(200)
    content = encode(image, kind, **options)
    np.testing.assert_allclose(decode(content).astype(int), read_image(content), atol=int(mode == "CMYK"))


def test_sixteen_bit_mid_gray_is_128(decode):
    assert (decode(encode(np.full((4, 4), 32896, np.uint16), "PNG")) == 128).all()


def test_the_orientation_is_found_behind_other_segments_and_not_inside_them(decode):
    turned = encode(PIXELS, orientation=6)
    behind = with_segment(
        with_segment(turned, 0xFFE1, b"http://ns.adobe.com/xap/1.0/\0"), 0xFFE2, bytes(65000)
    )
    assert decode(behind).shape == PIXELS.shape
    assert decode(turned[:2] + b"\xff\xff" + turned[2:]).shape == PIXELS.shape
    thumbnail_inside = with_segment(encode(PIXELS), 0xFFED, turned)
    assert decode(thumbnail_inside).shape == PIXELS.shape


@settings(derandomize=True, deadline=None, max_examples=60)
@given(start=st.sampled_from([b"", b"II*\0\x08\0\0\0", b"MM\0*\0\0\0\x08"]), rest=st.binary(max_size=40))
def test_damaged_exif_never_fails_a_sound_photo(decode, start, rest):
    assert decode(with_segment(encode(PIXELS), 0xFFE1, b"Exif\0\0" + start + rest)).size == PIXELS.size


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP"])
def test_a_file_cut_short_is_an_error(decode, kind):
    content = encode(PIXELS, kind, orientation=6)
    for length in (0, 3, 5, 13, 30, len(content) // 2):
        with pytest.raises(tf.errors.InvalidArgumentError):
            decode(content[:length])
