"""The entry point of the `angionode` command."""

import atexit
import gc

from dicom_node.cli import app


def main() -> None:
    # Collecting the libraries' objects on the way out is a quarter of a short command's time.
    atexit.register(gc.freeze)
    app()


if __name__ == "__main__":
    main()
