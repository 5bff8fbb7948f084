name: student
dof: 5
