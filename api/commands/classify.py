from pathlib import Path
from typing import Annotated

from typer import Argument

from sparsight.commands import options, printing


def command(
    model: options.ModelName,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, or folders of them.")],
    backend: options.Backend = "numba",
    precision: options.Precision = None,
    as_json: options.Json = False,
) -> None:
    """Label whole images, each as one region."""
    from sparsight.inference import Classifier, Detector
    from sparsight.runtime.errors import require
    from sparsight.runtime.media.images import images_in, read_image
    from sparsight.runtime.models.loading import as_model

    loaded = as_model(model).configured(precision=precision)
    judge = Detector(loaded, backend) if loaded.scans_frames else Classifier(loaded, backend)
    for given in inputs:
        paths = images_in(given) if given.is_dir() else [given]
        require(paths, f"{given} has no images")
        for path in paths:
            label, score = judge.classify(read_image(path))
            if as_json:
                printing.print_json({"source": str(path), "label": label, "score": score})
            else:
                print(f"{path}\t{label}\t{score:.4f}")
