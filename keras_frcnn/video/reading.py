"""The frames of a video file, a camera or a stream."""

import contextlib
import errno
import sys
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_frcnn.errors import InputError
from keras_frcnn.video.addresses import camera_number, is_url, shown_name
from keras_frcnn.video.library import import_av
from keras_frcnn.video.newest import newest_only
from keras_frcnn.video.upright import Upright

_TIMEOUT_SECONDS = 15
_USUAL_RATE = 25
# By default FFmpeg studies a stream for five seconds, and takes RTSP over UDP, which loses packets.
_STREAM_OPTIONS, _RTSP_OPTIONS = {"analyzeduration": "500000"}, {"rtsp_flags": "prefer_tcp"}
_SEGMENTED_FORMATS = ("hls", "dash")
_INDEXED_FORMATS = ("mov", "matroska")
_SLACK_SECONDS = 0.25  # A whole file may end this much before the duration that it declares.


class Frame(NamedTuple):
    number: int  # From 0. Frames that a live source dropped are counted.
    seconds: float  # Since the first frame.
    stamp: int | None  # The time in the file's own units, by which the frame is found again.
    image: Any  # An av.VideoFrame from the decoder, and upright pixels from `Video.frames`.


class Video:
    """An open video file, camera or stream, whose frames can be read once.

    Attributes:
        name: What to call it in messages. It holds no password.
        path: The file, or None for a camera or a stream.
        is_live: Whether frames arrive in their own time, and are dropped if they are not taken.
        rate: Its usual number of frames in a second.
        frame_count: How many frames it says that it has, or None.
        damage: After the last frame, one line on what could not be read, or None.
    """

    def __init__(self, source: Any) -> None:
        self._av, camera = import_av(), camera_number(source)
        self.name = shown_name(source) if camera is None else f"camera {camera}"
        self._is_url = is_url(source)
        self.path = Path(source).absolute() if camera is None and not self._is_url else None
        self.damage: str | None = None
        self._container = self._open(source, camera)
        covers = self._av.stream.Disposition.attached_pic
        streams = [each for each in self._container.streams.video if not each.disposition & covers]
        if not streams or streams[0].codec_context is None:
            self._container.close()
            raise InputError(f"{self.name}: holds no video that can be decoded")
        self._stream = streams[0]
        self.is_live = camera is not None or (self._is_url and not self._has_known_length())
        self.rate = float(self._stream.guessed_rate or self._stream.average_rate or _USUAL_RATE)
        self.frame_count = self._stream.frames or round(self._declared_seconds() * self.rate) or None
        # Threads that each take a whole frame are faster, but hold frames back.
        self._stream.codec_context.thread_type = "SLICE" if self.is_live else "AUTO"
        self._upright = Upright(self._stream.sample_aspect_ratio)

    def frames(self) -> Generator[Frame]:
        """Every frame, or from a live source the newest one each time. The source is closed at the end."""
        with contextlib.closing(newest_only(self._decode()) if self.is_live else self._decode()) as frames:
            for frame in frames:
                yield frame._replace(image=self._upright(frame.image))

    def _open(self, source: Any, camera: int | None) -> Any:
        if camera is not None:
            address, options = _camera_address(camera)
        elif self.path:  # Absolute, so that FFmpeg does not take the "12" of "12:30.mp4" for a protocol.
            address, options = str(self.path), {}
        else:
            settings = _STREAM_OPTIONS | (_RTSP_OPTIONS if source.lower().startswith("rtsp") else {})
            address, options = source, {"container_options": settings, "timeout": _TIMEOUT_SECONDS}
        try:
            return self._av.open(address, **options)
        except self._av.FFmpegError as error:  # Its own text holds the address, with the password.
            reason = self._reason(error)
        raise InputError(f"{self.name}: cannot be opened as a video ({reason})")

    def _has_known_length(self) -> bool:
        is_playlist = self._container.format.name in _SEGMENTED_FORMATS
        return bool(self._container.duration or (not is_playlist and self._container.size))

    def _reason(self, error: Any) -> str:
        is_silent = isinstance(error, self._av.ExitError)
        return f"nothing came for {_TIMEOUT_SECONDS} seconds" if is_silent else error.strerror

    def _decode(self) -> Generator[Frame]:
        container, faults = self._container, list[str]()
        # Motion JPEG over HTTP carries no times, and FFmpeg makes up 25 frames a second.
        by_clock = self.is_live and container.format.flags & self._av.format.Flags.no_timestamps.value
        is_paced = self.is_live and container.format.name in _SEGMENTED_FORMATS
        is_avi = container.format.name == "avi"  # It stores only the times of decoding.
        count, seconds, end, origin, began = 0, 0.0, 0.0, None, 0.0
        with container:
            for image in self._images(faults):
                now, stamp = time.monotonic(), image.dts if is_avi else image.pts
                given = now if by_clock else None if stamp is None else float(stamp * self._stream.time_base)
                if not count:
                    began = now
                elif given is None or origin is None or given - origin < seconds:
                    # Raw H.264 has no times, and those of joined clips start again.
                    seconds, origin = seconds + 1 / self.rate, None
                else:
                    seconds = given - origin
                if origin is None and given is not None:
                    origin = given - seconds
                if is_paced:  # Seconds of video come at once, and most would be dropped.
                    time.sleep(max(0, began + seconds - now))
                end = seconds + (float(image.duration * self._stream.time_base) or 1 / self.rate)
                yield Frame(count, round(seconds, 6), image.pts, image)
                count += 1
            declared = self._declared_seconds()
            # Other formats estimate their duration, or give that of the sound.
            is_exact = is_avi or container.format.name.startswith(_INDEXED_FORMATS)
            if is_exact and end < declared - _SLACK_SECONDS and count != self._stream.frames:
                faults.insert(0, f"it ends after {end:.1f} of {declared:.1f} seconds")
        if not count:
            raise InputError(f"{self.name}: no frame can be read" + (f" ({faults[0]})" if faults else ""))
        if faults:
            self.damage = f"{self.name}: damaged or cut short ({faults[0]}); {count} frames were read"

    def _images(self, faults: list[str]) -> Iterator[Any]:
        """Decodes all that can be decoded, and notes the first fault."""
        for packet in self._packets(faults):
            try:
                yield from self._stream.decode(packet)
            except self._av.FFmpegError as error:
                if not faults and not self.is_live:  # A live stream is often joined in mid-frame.
                    faults.append(error.strerror)

    def _packets(self, faults: list[str]) -> Iterator[Any]:
        while True:
            try:
                for packet in self._container.demux(self._stream):
                    if packet.is_corrupt and not faults and not self.is_live:
                        faults.append("part of a frame is missing")
                    yield packet
                return
            except BlockingIOError:  # A Mac's camera has no frame yet.
                time.sleep(0.005)
            except self._av.FFmpegError as error:
                # A live stream has no other way to end than that its server hangs up.
                if not (self.is_live and self._is_url and error.errno == errno.EIO):
                    faults.append(self._reason(error))
                yield None  # Brings out the frames that the decoder still holds.
                return

    def _declared_seconds(self) -> float:
        if self._stream.duration:
            return float(self._stream.duration * self._stream.time_base)
        if tag := self._stream.metadata.get("DURATION"):  # Matroska's, which is the time of the end.
            with contextlib.suppress(ValueError):
                hours, minutes, seconds = map(float, tag.split(":"))
                start = (self._stream.start_time or 0) * self._stream.time_base
                return 3600 * hours + 60 * minutes + seconds - start
        return 0

    def _seek(self, stamp: int) -> np.ndarray | None:
        with self._container, contextlib.suppress(self._av.FFmpegError):
            self._container.seek(stamp, stream=self._stream)
            for image in self._images([]):
                if image.pts is None or image.pts >= stamp:
                    return self._upright(image) if image.pts == stamp else None
        return None


def read_frame(path: Path, number: int, stamp: int | None) -> np.ndarray:
    """One frame of a file again: by seeking where the file has an index, and otherwise by counting."""
    video = Video(path)
    has_index = video._container.format.name.startswith(_INDEXED_FORMATS)
    if has_index and stamp is not None:
        if (pixels := video._seek(stamp)) is not None:
            return pixels
        video = Video(path)
    with contextlib.closing(video._decode()) as frames:
        for frame in frames:
            if frame.number == number:
                return video._upright(frame.image)
    raise InputError(f"{path}: has no frame {number}")


def _camera_address(number: int) -> tuple[str, dict[str, Any]]:
    if sys.platform == "darwin":  # FFmpeg would ask for 29.97 frames a second, which few cameras offer.
        return str(number), {"format": "avfoundation", "container_options": {"framerate": "30"}}
    if sys.platform == "win32":
        return str(number), {"format": "vfwcap"}
    return f"/dev/video{number}", {"format": "v4l2"}
