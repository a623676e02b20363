"""The errors of the API, in the several forms that AWX gives them."""

from messages import Json


class Refusal(Exception):
    def __init__(self, status: int, body: Json) -> None:
        super().__init__(status, body)
        self.status = status
        self.body = body


def invalid(field: str, message: str) -> Refusal:
    return Refusal(400, {field: [message]})


def forbidden(detail: str = "You do not have permission to perform this action.") -> Refusal:
    return Refusal(403, {"detail": detail})


def not_found() -> Refusal:
    return Refusal(404, {"detail": "Not found."})


def not_allowed(method: str) -> Refusal:
    return Refusal(405, {"detail": f'Method "{method}" not allowed.'})
