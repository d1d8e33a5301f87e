"""Where a YFCC100M photo can be downloaded."""

import hashlib
import re

_FLICKR_IMAGE = re.compile(r"https?://[\w.]*static\.?flickr\.com/(\d+/\d+_\w+)\.jpg")


def commons_key(download_url: str) -> str:
    # The bucket's keys drop each byte's leading zero.
    return "".join(f"{byte:x}" for byte in hashlib.md5(download_url.encode(), usedforsecurity=False).digest())


def mirrors(download_url: str, commons_url: str, flickr_url: str) -> list[str]:
    """Multimedia Commons, then Flickr. An empty base URL leaves that service out."""
    key = commons_key(download_url)
    urls = [f"{commons_url.rstrip('/')}/{key[:3]}/{key[3:6]}/{key}.jpg"] if commons_url else []
    if not (flickr := _FLICKR_IMAGE.fullmatch(download_url)):
        return [*urls, download_url]
    return [*urls, f"{flickr_url.rstrip('/')}/{flickr[1]}.jpg"] if flickr_url else urls
