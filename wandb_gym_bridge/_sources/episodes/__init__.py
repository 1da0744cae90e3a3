"""Videos with no recorder: keep a trace of every episode, choose a few, and render those later.

    any process:      discover -> hooks -> tracker and capture -> candidates (in the outbox)
    run's process:    render_thread: selection and progress -> render_queue -> publish
    render process:   render_main -> rendering

The modules that need numpy or gymnasium are imported only once the script has imported those.
"""
