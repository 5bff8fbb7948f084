name: white
