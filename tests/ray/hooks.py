"""A user's setup hook, which loads nothing of ours."""

import os


def set_up_worker():
    os.environ["USERS_HOOK_RAN"] = "yes"
