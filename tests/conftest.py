import shutil

import pytest
from hypothesis import HealthCheck, settings
from support import lfw_crops, save_crops

import sparsight

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def crops_file(tmp_path_factory):
    return save_crops(lfw_crops(), tmp_path_factory.mktemp("data") / "crops.npz")


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory, crops_file):
    folder = tmp_path_factory.mktemp("runs") / "faces"
    sparsight.optimize(
        crops_file, folder, generations=8, population=10, epochs=20, references=2, data_terms="For tests */ only"
    )
    return folder


@pytest.fixture(scope="session")
def model_file(tmp_path_factory, run_folder):
    path = tmp_path_factory.mktemp("models") / "faces.sparsight"
    sparsight.select(run_folder, max_latency_ns=1e9).save(path)
    return path


@pytest.fixture(scope="session")
def page():
    """A page in the system's Chromium."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield browser.new_page()
        browser.close()
