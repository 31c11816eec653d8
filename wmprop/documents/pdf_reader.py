"""A program that prints the text of the PDF on standard input, up to a number of characters, in bounded memory."""

import resource
import sys
from contextlib import suppress

MAX_BYTES = 2**30


def main(most_characters: int) -> None:
    content = sys.stdin.buffer.read()
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES + len(content),) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    import pypdfium2

    pages, size = [], 0
    try:
        for page in pypdfium2.PdfDocument(content):
            pages.append(page.get_textpage().get_text_range())
            page.close()
            if (size := size + len(pages[-1].replace("\r\n", "\n"))) > most_characters:
                break
    except pypdfium2.PdfiumError as error:
        print("it is locked with a password" if "password" in str(error) else "it is damaged, or not a PDF", end="")
        sys.exit(1)
    # PDFium joins a line that ends in a hyphen to the next, and leaves U+FFFE in the place of both.
    text = "\n".join(pages).replace("\r\n", "\n").replace("\ufffe", "-\n").replace("\0", "")
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    main(int(sys.argv[1]))
