"""An Airflow DAG that runs a runbook through papermill's engine.

The worker needs nbgate installed, and NBGATE_LEDGER, NBGATE_RUNNER_KEY and NBGATE_KEY in its environment.
"""

import papermill
from airflow.sdk import dag, task


@dag(schedule=None, params={"workers": 8, "ticket": ""})
def change():
    @task(retries=0)  # A grant is spent once. After a failure, a person resumes or rolls back.
    def run(params=None, run_id=None):
        try:
            papermill.execute_notebook(
                "runbooks/set-workers.ipynb",
                f"evidence/{run_id}.ipynb",
                parameters={"workers": params["workers"]},
                engine_name="nbgate",
                ticket=params["ticket"],
                wait="4h",
            )
        except SystemExit as stop:
            raise RuntimeError(f"nbgate exited with {stop.code}") from None

    run()


change()
