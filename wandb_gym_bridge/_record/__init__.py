"""`record`: videos with no recorder. It keeps a trace of each episode, and renders a few later.

    follow/, capture/   in the env's process
    run_process/        in the run's process
    draw/               in the render process

The modules that need numpy or gymnasium are imported only once the script has imported those.
"""
