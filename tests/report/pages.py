from rtpredict.report.documents import evaluation_page, study_page


def write_evaluation_report(path, evaluation):
    path.write_text(evaluation_page(evaluation), encoding="utf-8")


def write_study_report(path, study):
    path.write_text(study_page(study), encoding="utf-8")
