"""Finding secrets and replacing them with stand-ins, in a recording or in what is received."""
