"""A search over settings with Optuna, which stops the runs that fall behind.

pip install optuna && python examples/search_optuna.py
"""

from pathlib import Path

import optuna

from marl_comm.baselines import Status, train


def search(trials: int = 20, out: Path = Path("runs/search"), **fixed: object) -> optuna.Study:
    def objective(trial: optuna.Trial) -> float:
        def prune(status: Status) -> None:
            if "eval_success" in status.metrics:
                trial.report(status.metrics["eval_success"], status.steps)
                if trial.should_prune():
                    status.stop()  # the run is saved, and could be resumed
                    trial.set_user_attr("stopped at", status.steps)

        tried = {
            "lr": trial.suggest_float("lr", 3e-4, 3e-2, log=True),
            "entropy": trial.suggest_float("entropy", 1e-3, 1e-1, log=True),
        }
        policy = train("signal", out=out / str(trial.number), callbacks=[prune], **tried, **fixed)
        if "stopped at" in trial.user_attrs:
            raise optuna.TrialPruned
        return policy.score(500, seed=0)["success"].mean()  # keep the default seed for reporting

    sampler, pruner = optuna.samplers.TPESampler(seed=0), optuna.pruners.MedianPruner(2)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(objective, trials)
    return study


if __name__ == "__main__":
    print(search().best_params)
