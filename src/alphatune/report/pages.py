def report(*a):
    return ""


statement = preview = sweep = notebook_view = report
