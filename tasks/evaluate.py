"""The bundle's figures beside its peers', as DVC metrics and plots and as a report."""

from pipeline_core.evaluate.report import write_report
from pipeline_core.evaluate.suite import evaluate_project
from tasks.stage import Stage


def main(stage: Stage) -> None:
    project = stage.project
    evaluation = evaluate_project(project, stage.params.evaluate)
    with stage.output(project.reports) as folder:
        pictures = write_report(evaluation, folder, stage.params.evaluate.worst_cases)
    stage.log(evaluation.metrics)
    stage.log(evaluation.times)
    for name, picture in pictures.items():
        stage.show(name, [picture])
    stage.register_bundle()
