"""The page's tabs, and the controls that they share.

Start with page.py, which says how a tab adds controls and handles events. Each tab has a module of
its name. The Unlearn tab is the largest: task_panel.py and settings_panel.py are its controls,
form.py reads them, and stage.py shows the run.
"""
