"""One page that shows kept runs, with two sources of data.

finding.py, kept_runs.py     the runs on disk
data.py, page/               what the page is given, and the page
server.py, on_demand.py      `view`: serves it, and renders what it asks for
export.py, out_folder.py     `render`: writes it beside the videos
"""
