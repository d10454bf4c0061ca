"""Draws the tutorials' pictures again, with the tutorials' own code: python -m tests.docs.pictures."""

from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tests.docs.pages import TUTORIALS, pictures_of
from tests.docs.reader import follow_page


def main():
    for page in filter(pictures_of, TUTORIALS):
        with TemporaryDirectory() as folder:
            follow_page(page, folder)
            for picture in pictures_of(page):
                with Image.open(Path(folder, picture.name)) as drawn:
                    drawn.quantize().save(picture, optimize=True)  # 256 colours make the file far smaller


if __name__ == "__main__":
    main()
