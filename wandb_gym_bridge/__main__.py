from ._cli import main

main(prog_name="python -m wandb_gym_bridge")
