"""Video files. FFmpeg's own program writes them, and says what they hold."""

import json
import subprocess

import cv2
import numpy as np
import pytest
from support import moving_portrait, needs, write_clip

from sparsight import SparsightError
from sparsight.runtime.media.recording import writing_video
from sparsight.runtime.media.video import open_source

pytestmark = needs("ffmpeg")

SLOWING = ["-vf", r"select=lt(n\,20)+not(mod(n\,5))", "-vsync", "vfr"]  # from 25 frames a second to 5
SLOWING_TIMES = [number / 25 for number in range(41) if number < 20 or number % 5 == 0]


def ffmpeg(*words, check=True):
    return subprocess.run(["ffmpeg", "-v", "error" if check else "quiet", *map(str, words)], check=check)


def pictures(source, **options):
    with open_source(source, **options) as opened:
        return list(opened)


def difference(image, expected):
    return np.abs(image.astype(int) - expected).mean()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_frames_carry_their_true_times(tmp_path, suffix):
    clip = write_clip(tmp_path / f"clip.{suffix}", 41, options=[*SLOWING, "-c:v", "libx264"])
    assert [picture.time for picture in pictures(clip)] == pytest.approx(SLOWING_TIMES, abs=1e-3)
    assert [picture.time for picture in pictures(clip, rate=10)][:3] == [0, 0.1, 0.2]


@pytest.mark.parametrize("name", ["reordered.avi", "bare.h264"])
def test_frames_without_times_follow_the_rate(tmp_path, name):
    times = [picture.time for picture in pictures(write_clip(tmp_path / name, 20, options=["-c:v", "libx264"]))]
    assert times == pytest.approx(np.arange(20) / 25, abs=1e-3)


def test_time_runs_on_where_two_recordings_are_joined(tmp_path):
    (tmp_path / "twice.ts").write_bytes(2 * write_clip(tmp_path / "once.ts", 40).read_bytes())
    assert [picture.time for picture in pictures(tmp_path / "twice.ts")] == pytest.approx(np.arange(80) / 25)


def test_wide_pixels_are_made_square(tmp_path):
    clip = write_clip(tmp_path / "squeezed.mp4", 3, options=["-vf", "scale=160:240,setsar=2"])
    assert difference(pictures(clip)[0].image, moving_portrait(1)[0]) < 8


def test_phone_video_comes_out_upright(tmp_path):
    sideways, phone = write_clip(tmp_path / "side.mp4", 3, options=["-vf", "transpose=clock"]), tmp_path / "phone.mp4"
    if ffmpeg("-display_rotation", 90, "-i", sideways, "-c", "copy", phone, check=False).returncode:  # before FFmpeg 6
        ffmpeg("-i", sideways, "-c", "copy", "-metadata:s:v", "rotate=90", phone)
    assert difference(pictures(phone)[0].image, moving_portrait(1)[0]) < 6


def test_whole_videos_are_not_called_truncated(tmp_path):
    whole = write_clip(tmp_path / "whole.mp4", 50, options=["-g", "50"])
    ffmpeg("-ss", 1.2, "-i", whole, "-c", "copy", tmp_path / "edit list.mp4")
    ffmpeg("-i", whole, "-f", "lavfi", "-i", "sine=d=6", "-c:v", "copy", "-c:a", "aac", tmp_path / "long sound.mkv")
    write_clip(tmp_path / "dropped.avi", 41, options=SLOWING)
    with writing_video(tmp_path / "last frames dropped.avi", 25) as recording:
        recording.write(moving_portrait(1)[0], duration=3)
    assert len(pictures(tmp_path / "last frames dropped.avi")) == 1
    for name, frames in ("edit list.mp4", 20), ("long sound.mkv", 50), ("dropped.avi", len(SLOWING_TIMES)):
        assert len(pictures(tmp_path / name)) == frames


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv", "clip.mp4"])
def test_a_truncated_video_gives_its_frames_and_is_named(tmp_path, name):
    content = write_clip(tmp_path / name, 60, options=["-g", "1", "-movflags", "faststart"]).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    numbers = []
    with open_source(tmp_path / name) as source, pytest.raises(SparsightError, match="truncated"):
        numbers.extend(picture.number for picture in source)
    assert 10 < len(numbers) < 50


def test_a_folder_is_a_sequence_in_the_order_of_its_numbers(tmp_path):
    for number in 10, 2, 1:
        cv2.imwrite(str(tmp_path / f"frame{number}.png"), np.full((8, 8), number, np.uint8))
    found = [(one.number, one.time, one.image[0, 0]) for one in pictures(tmp_path, rate=4)]
    assert found == [(0, 0, 1), (1, 0.25, 2), (2, 0.5, 10)] and pictures(tmp_path)[1].time is None


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mov", "avi"])
def test_a_recording_keeps_the_times_and_colours_of_its_frames(tmp_path, suffix):
    path, frames = tmp_path / f"saved.{suffix}", moving_portrait(len(SLOWING_TIMES))
    with writing_video(path, 25) as recording:
        for frame, time in zip(frames, SLOWING_TIMES, strict=True):
            recording.write(frame, 100 + time)
    command = ["ffprobe", "-v", "error", "-show_entries", "format=duration", "-of", "json", path]
    assert float(json.loads(subprocess.check_output(command))["format"]["duration"]) == pytest.approx(1.64, abs=0.01)
    saved = pictures(path)
    assert [picture.time for picture in saved] == pytest.approx(SLOWING_TIMES, abs=1e-3)
    assert difference(saved[-1].image, frames[-1]) < 6


def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "full.mp4").symlink_to("/dev/full")
    with pytest.raises(SparsightError, match="No space"), writing_video(tmp_path / "full.mp4", 25) as recording:
        recording.write(moving_portrait(1)[0])
