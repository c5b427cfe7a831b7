import quality_pipeline as qp


@qp.table
def doubled(points):
    return points.assign(points=points.points * 2)


@qp.check("doubled")
def is_even(doubled):
    return doubled.points % 2 == 0
