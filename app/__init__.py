"""DIET Lab's web page, a Gradio app on top of `diet_core`.

server.py  builds the page and serves it       serving/  sessions, uploads and the job queue
tabs/      the controls and their handlers     static/   the scripts that draw results
room/      the optional live class

Imports within this package are relative, because a wheel installs it as `diet_app`.
"""
