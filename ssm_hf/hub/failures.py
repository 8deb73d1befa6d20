"""What went wrong on the way to the Hub, in a line that says what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from ssm_hf.errors import InputError

LOG_IN = "Run `hf auth login`, or set HF_TOKEN."


@contextmanager
def explaining_failures(attempt: str) -> Iterator[None]:
    """Turn a failed request into an `InputError` that reads "<attempt>: <cause>. <fix>"."""
    from huggingface_hub.errors import XetDownloadError

    try:
        yield
    except InputError:
        raise
    except Exception as error:
        # The client wraps some failures in a RuntimeError or a ValueError, so look down the chain.
        cause: BaseException | None = error
        while cause is not None:
            if explanation := _explain(cause):
                raise InputError(f"{attempt}: {explanation}") from error
            cause = cause.__cause__
        if isinstance(error, OSError | RuntimeError | ValueError | XetDownloadError):
            reason = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"{attempt}: {reason}. Run the same command again.") from error
        raise


def _explain(error: BaseException) -> str | None:
    import httpx2
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return f"the repository is gated. Ask for access on its page. {LOG_IN}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"the Hub has no such repository, or it is private. Check the id, and log in if it is private. {LOG_IN}"
    if isinstance(error, errors.BadRequestError) and "validate-yaml" in error.response.url.path:
        reasons = "; ".join(each["message"] for each in error.response.json().get("errors", []))
        return f"the Hub refused the header of README.md ({reasons}). Mend it, and run the same command again."
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        reason = " ".join((error.server_message or error.response.reason_phrase).split()).rstrip(".")
        if status == 401:
            return f"the Hub does not accept your token ({reason}). {LOG_IN}"
        if status == 402 and error.response.url.path.endswith("/repos/create"):
            return (
                f"the Hub asks for payment ({reason}). A Gradio Space needs a paid plan: PRO, or Team or Enterprise "
                "for an organisation. Without one, publish the model, and let others run `ssm-hf demo OWNER/MODEL`."
            )
        if status == 403:
            return f"the Hub refused ({reason}). Check the owner's name, and that your token has the rights there."
        if status == 429 or status >= 500:
            return f"the Hub failed ({status}, {reason}). Run the same command again."
        return f"the Hub refused ({status}, {reason})."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set. Unset it, and run the same command again."
    if isinstance(error, httpx2.TransportError):
        return f"the connection to the Hub failed ({error}). Check the network, and run the same command again."
    return None
