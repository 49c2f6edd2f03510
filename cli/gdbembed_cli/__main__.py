from gdbembed_cli.main import run

run()
