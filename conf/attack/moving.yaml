name: moving
