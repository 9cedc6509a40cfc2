"""Export of a frame source as an MP4 or GIF video."""

import io
import math
from collections import deque
from collections.abc import Iterator
from itertools import chain, cycle
from pathlib import Path

from PIL import Image

from jointloop.errors import InputError
from jointloop.utils import files
from jointloop.utils.scheduling import get_cpu_count
from jointloop.utils.worker import WorkerProcess
from jointloop.viewer.frame_source import FrameSource, ViewerFrame
from jointloop.viewer.renderer import IMAGE_SIZE, Renderer

FRAME_RATE_HZ = 25
_MIN_FRAMES_PER_WORKER = 25
"""Starting a worker takes as long as rendering this many frames."""
_MAX_DURATION_S_BY_SUFFIX = {".mp4": 600.0, ".gif": 30.0}
_GIF_COLOUR_COUNT = 64


def check_video_options(path: Path, duration_s: float | None) -> None:
    """Raise an `InputError` unless `path` has a supported suffix, and `duration_s` is within that format's limit."""
    max_duration_s = _MAX_DURATION_S_BY_SUFFIX.get(path.suffix.lower())
    if max_duration_s is None:
        raise InputError(f"--video must end in .mp4 or .gif, but is {path}")
    if duration_s is not None and not 0 < duration_s <= max_duration_s:
        raise InputError(
            f"a {path.suffix} video cannot last {duration_s:g} s; give --seconds above 0 and up to {max_duration_s:g}"
        )


def write_video(source: FrameSource, path: Path, duration_s: float | None = None) -> int:
    """Write a new video to `path`, which the caller has reserved with `reserve_file`, and return its frame count."""
    duration_s = duration_s or source.duration_s
    check_video_options(path, duration_s)
    frame_count = max(1, round(duration_s * FRAME_RATE_HZ))
    images = _render_frames(source, frame_count)
    encode = _encode_gif if path.suffix.lower() == ".gif" else _encode_mp4
    files.write_bytes(path, encode(images))
    return frame_count


def _encode_gif(images: Iterator[Image.Image]) -> bytes:
    """Encode a looping GIF whose frames all use the palette of the first."""
    first_image = next(images)
    palette = first_image.quantize(_GIF_COLOUR_COUNT)
    quantized = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in chain([first_image], images)]
    buffer = io.BytesIO()
    quantized[0].save(buffer, "GIF", save_all=True, append_images=quantized[1:], duration=1000 // FRAME_RATE_HZ, loop=0)
    return buffer.getvalue()


def _encode_mp4(images: Iterator[Image.Image]) -> bytes:
    import av

    width, height = IMAGE_SIZE
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as container:
        stream = container.add_stream("h264", FRAME_RATE_HZ, {"preset": "veryfast"}, width=width, height=height)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())  # flushes the encoder
    return buffer.getvalue()


def _resample_frames(source: FrameSource, frame_count: int) -> Iterator[ViewerFrame]:
    """Yield the source's latest frame at each of the video's frame times."""
    step_count = 0
    for frame_index in range(frame_count):
        while step_count * source.step_s <= frame_index / FRAME_RATE_HZ + 1e-9:
            source.apply_scripted_input(step_count * source.step_s)
            frame = source.read_frame()
            step_count += 1
        yield frame


def _render_frames(source: FrameSource, frame_count: int) -> Iterator[Image.Image]:
    """Yield the video's images in order.

    Worker processes render round-robin, each with a second frame queued, while this process simulates and encodes.
    """
    frames = _resample_frames(source, frame_count)
    first_frame = next(frames)
    worker_count = min(get_cpu_count(), math.ceil(frame_count / _MIN_FRAMES_PER_WORKER))
    factory = f"{Renderer.__module__}:{Renderer.__name__}"
    workers = [
        WorkerProcess("a render worker", factory, source.visual_model, first_frame.poses) for _ in range(worker_count)
    ]
    pending_workers = deque[WorkerProcess]()
    try:
        for worker in workers:
            worker.receive()
        for worker, frame in zip(cycle(workers), chain([first_frame], frames)):
            worker.send(Renderer.render.__name__, frame)
            pending_workers.append(worker)
            if len(pending_workers) > 2 * worker_count:
                yield pending_workers.popleft().receive()
        for worker in pending_workers:
            yield worker.receive()
    finally:
        for worker in workers:
            worker.close()
