from keras_frcnn.cli.main import run_program

run_program()
