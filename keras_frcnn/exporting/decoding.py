"""Encoded images as upright RGB, in ops that TF Serving has. TensorFlow's decoders ignore EXIF."""

from collections.abc import Callable

import tensorflow as tf

_ORIENTATION_TAG = 0x0112
_EXIF_MARK = b"Exif\0\0"


def decode_upright(encoded: tf.Tensor) -> tf.Tensor:
    """One JPEG, PNG, WebP, BMP or GIF as uint8 [H, W, 3]: the pixels that `read_image` gives."""

    def jpeg() -> tuple[tf.Tensor, tf.Tensor]:
        # The default transform is a quicker, coarser one than Pillow's.
        return tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"), _jpeg_exif(encoded)

    def webp() -> tuple[tf.Tensor, tf.Tensor]:
        return tf.io.decode_webp(encoded)[0, :, :, :3], _webp_exif(encoded)

    def png() -> tuple[tf.Tensor, tf.Tensor]:
        return tf.io.decode_png(encoded, 3), _png_exif(encoded)

    def other() -> tuple[tf.Tensor, tf.Tensor]:
        return tf.io.decode_image(encoded, 3, expand_animations=False), tf.constant(b"")

    marks = [
        _holds(encoded, 0, b"\xff\xd8"),
        _holds(encoded, 8, b"WEBP"),
        _holds(encoded, 0, b"\x89PNG"),
        True,
    ]
    pixels, exif = tf.switch_case(tf.argmax(marks, output_type=tf.int32), [jpeg, webp, png, other])
    return _turn(tf.ensure_shape(pixels, [None, None, 3]), _orientation(exif))


def _turn(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def turned(transpose: bool, reverse: list[int]) -> Callable[[], tf.Tensor]:
        def run() -> tf.Tensor:
            image = tf.transpose(pixels, [1, 0, 2]) if transpose else pixels
            for axis in reverse:  # TensorFlow has a quick kernel for one axis.
                image = tf.reverse(image, [axis])
            return image

        return run

    ways = [turned(transpose, axes) for transpose in (False, True) for axes in ([], [1], [0, 1], [0])]
    return tf.switch_case(orientation - 1, ways, default=lambda: pixels)


def _jpeg_exif(data: tf.Tensor) -> tf.Tensor:
    """A segment is 0xFF, its kind, and a length that counts itself; more 0xFF may come first."""

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return _holds(data, at, b"\xff\xe1") & _holds(data, at + 4, _EXIF_MARK)

    at = _walk(
        2,
        lambda at: _holds(data, at, b"\xff") & ~_holds(data, at, b"\xff\xda") & ~is_exif(at),
        lambda at: tf.where(_holds(data, at, b"\xff\xff"), tf.ones_like(at), 2 + _number(data, at + 2, 2)),
    )
    return tf.where(is_exif(at), _part(data, at + 4, _number(data, at + 2, 2) - 2), b"")


def _png_exif(data: tf.Tensor) -> tf.Tensor:
    """A chunk is its length, its kind, the content and a checksum."""
    at = _walk(
        8,
        lambda at: (at < _length(data)) & ~_holds(data, at + 4, b"eXIf") & ~_holds(data, at + 4, b"IDAT"),
        lambda at: 12 + _number(data, at, 4),
    )
    return tf.where(_holds(data, at + 4, b"eXIf"), _part(data, at + 8, _number(data, at, 4)), b"")


def _webp_exif(data: tf.Tensor) -> tf.Tensor:
    """A chunk is its kind, its length and the content, padded to an even length."""
    at = _walk(
        12,
        lambda at: (at < _length(data)) & ~_holds(data, at, b"EXIF"),
        lambda at: 8 + (_number(data, at + 4, 4, little_endian=True) + 1) // 2 * 2,
    )
    return _part(data, at + 8, _number(data, at + 4, 4, little_endian=True))


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """EXIF is a TIFF header, then a count of 12-byte entries: tag, type, count and value. 0 if absent."""
    tiff = tf.where(_holds(exif, 0, _EXIF_MARK), _part(exif, len(_EXIF_MARK), _length(exif)), exif)
    little = _holds(tiff, 0, b"II")
    directory = _number(tiff, 4, 4, little)
    end = tf.minimum(directory + 2 + 12 * _number(tiff, directory, 2, little), _length(tiff))
    at = _walk(
        directory + 2,
        lambda at: (at < end) & tf.not_equal(_number(tiff, at, 2, little), _ORIENTATION_TAG),
        lambda at: 12,
    )
    is_long = tf.equal(_number(tiff, at + 2, 2, little), 4)  # Some cameras write 32 bits in place of 16.
    value = tf.where(is_long, _number(tiff, at + 8, 4, little), _number(tiff, at + 8, 2, little))
    return tf.cast(value, tf.int32) * tf.cast(at < end, tf.int32)


def _walk(start: tf.Tensor, goes_on: Callable, step: Callable) -> tf.Tensor:
    return tf.while_loop(goes_on, lambda at: [at + step(at)], [tf.cast(start, tf.int64)])[0]


def _length(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)


def _part(data: tf.Tensor, at: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Like a Python slice, this is empty beyond the end: a damaged header must not fail a sound photo."""
    return tf.strings.substr(
        data, tf.minimum(tf.cast(at, tf.int64), _length(data)), tf.cast(length, tf.int64)
    )


def _holds(data: tf.Tensor, at: tf.Tensor, mark: bytes) -> tf.Tensor:
    return tf.equal(_part(data, at, len(mark)), mark)


def _number(data: tf.Tensor, at: tf.Tensor, length: int, little_endian: tf.Tensor = False) -> tf.Tensor:
    digits = tf.cast(tf.io.decode_raw(_part(data, at, length), tf.uint8, fixed_length=length), tf.int64)
    places = tf.constant([256**place for place in range(length)], tf.int64)
    return tf.reduce_sum(digits * tf.where(little_endian, places, places[::-1]))
