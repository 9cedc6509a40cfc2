"""The environment node and its client, over real rclpy."""

import contextlib
import os
import subprocess

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from jointloop.envs.vector_env import VectorEnv
from jointloop.errors import InputError, WorkerLostError
from jointloop.learn.train import train
from jointloop.policy.file import load_policy
from jointloop.tasks.setup_factory import make_setup

from support.helpers import (
    JOINTLOOP_COMMAND,
    ROOT,
    require_dependency,
    require_gazebo,
    run_expecting_error,
    run_json,
    wait_until,
)
from support.ros_graph import open_spinning_node, record_messages

ACTIONS = np.random.default_rng(0).normal(size=(30, 3, 12)).astype(np.float32)


@contextlib.contextmanager
def run_env_node(name, *arguments):
    """Run `jointloop env ARGUMENTS` in a namespace of its own. Yield the node's name and its process."""
    require_dependency("rclpy")
    namespace = f"/{name}_{os.getpid()}"
    with subprocess.Popen([*JOINTLOOP_COMMAND, "env", *arguments, "--namespace", namespace]) as process:
        try:
            yield f"{namespace}/env_node", process
        finally:
            process.kill()


def open_client(node_name, class_name="RosVectorEnv", **options):
    from jointloop.nodes import env_client

    return contextlib.closing(getattr(env_client, class_name)(node_name, **options))


def step_observations(env, action_index):
    return env.step(ACTIONS[action_index])[0]


@pytest.fixture(scope="module")
def node_name():
    """The name of a node with three environments of go1-walk."""
    with run_env_node("three", "go1-walk", "--worlds", "3", "--kp", "25") as (name, _):
        yield name


def test_transitions_equal_those_of_the_local_environment(node_name):
    namespace = node_name.rpartition("/")[0]
    with open_client(node_name) as remote, open_spinning_node(namespace) as listener:
        from rosgraph_msgs.msg import Clock
        from sensor_msgs.msg import JointState

        local = VectorEnv(remote.setup, 3)
        times_s = record_messages(
            listener, Clock, "clock", lambda message: message.clock.sec + message.clock.nanosec * 1e-9, depth=99
        )
        joint_states = record_messages(listener, JointState, "joint_states", depth=99)

        def reset_and_check_topics():
            remote.reset()
            return times_s and joint_states

        wait_until(reset_and_check_topics)
        assert remote.setup.law.kp[0] == 25
        assert np.array_equal(remote.reset(seed=4)[0], local.reset(seed=4)[0])
        for action in ACTIONS:
            *actual_arrays, actual_info = remote.step(action)
            *expected_arrays, expected_info = local.step(action)
            assert all(map(np.array_equal, actual_arrays, expected_arrays))
            assert all(np.array_equal(actual_info[key], expected_info[key]) for key in expected_info)
        wait_until(lambda: np.array_equal(joint_states[-1].position, local.runtime.state.q[0]))
        wait_until(lambda: times_s[-1] - times_s[0] == pytest.approx(len(ACTIONS) / 50))
        options = {"reset_mask": np.array([False, True, False])}
        assert np.array_equal(remote.reset(options=options)[0], local.reset(options=options)[0])


@pytest.mark.parametrize(
    ("failure", "expected_error"), [("lost", "in time"), ("skipped", "was lost"), ("repeated", "repeated")]
)
def test_lost_or_repeated_request_is_an_error_and_a_reset_recovers(node_name, failure, expected_error, monkeypatch):
    with open_client(node_name) as env:
        env.reset(seed=1)
        expected_observations = step_observations(env, 0)
        env.reset(seed=1)
        publisher = env._request_publisher
        publish = publisher.publish

        def publish_twice(message):
            publish(message)
            publish(message)

        with monkeypatch.context() as patch:
            if failure == "repeated":
                patch.setattr(publisher, "publish", publish_twice)
                assert np.array_equal(step_observations(env, 0), expected_observations)
            else:
                patch.setattr(publisher, "publish", lambda _: None)
                patch.setattr(env, "_timeout_s", 0.2)
            if failure == "skipped":
                with pytest.raises(WorkerLostError):
                    env.step(ACTIONS[0])
                patch.undo()
            with pytest.raises(WorkerLostError, match=expected_error):
                env.step(ACTIONS[1])
        with pytest.raises(WorkerLostError):
            env.step(ACTIONS[1])
        env.reset(seed=1)
        assert np.array_equal(step_observations(env, 0), expected_observations)


def test_client_gets_an_error_after_another_has_reset_the_node(node_name):
    with open_client(node_name) as first_client, open_client(node_name) as second_client:
        first_client.reset()
        second_client.reset()
        with pytest.raises(WorkerLostError, match="another client"):
            first_client.step(ACTIONS[0])
        _, rewards, *_ = second_client.step(ACTIONS[0])
        assert rewards.shape == (3,)


def test_missing_node_is_an_input_error():
    require_dependency("rclpy")
    with pytest.raises(InputError, match="no env_node answers"), open_client("/nobody", timeout_s=0.2):
        pass


def test_task_file_is_served_to_a_client_that_has_the_same_file():
    task_argument = f"{ROOT}/examples/own_task.py:swing_up"
    with run_env_node("own", task_argument, "--robot", "cartpole") as (node_name, _):
        with pytest.raises(InputError, match="is not installed; pass it as `task`"):
            open_client(node_name)
        with pytest.raises(InputError, match=r"has the task .*, not go1-walk"):
            open_client(node_name, task="go1-walk")
        with open_client(node_name, task=task_argument) as remote:
            assert np.array_equal(remote.reset(seed=2)[0], VectorEnv(remote.setup, 1).reset(seed=2)[0])


def test_training_through_the_node_gives_the_policy_of_a_local_run(node_name):
    run_json("train", "go1-walk", "--env-node", node_name, "--steps", 240, "--out", "remote")
    with open_client(node_name) as env:
        setup = env.setup
    local_policy = train(setup, "local", env=VectorEnv(setup, 3), steps=240, report=False).policy
    assert load_policy("remote").meta.replay == local_policy.meta.replay
    error = run_expecting_error("train", "go1-walk", "--env-node", node_name, "--kp", 30, "--out", "other")
    assert "another action" in error


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_gymnasium_checker_passes_and_stable_baselines_trains(long):
    from stable_baselines3 import PPO

    with run_env_node("one", "dyret-balance") as (node_name, _), open_client(node_name, "RosEnv") as env:
        check_env(env, skip_render_check=True)
        model = PPO("MlpPolicy", env, n_steps=256, learning_rate=1e-3, seed=0, policy_kwargs={"log_std_init": -1.0})
        model.learn(5000 if long else 512)
        monitor = model.env.envs[0]
        episode_lengths = monitor.get_episode_lengths()
    if long:
        assert np.mean(episode_lengths[-15:]) > 1.3 * np.mean(episode_lengths[:15])
    else:
        assert monitor.get_total_steps() == 512
        assert 0 < sum(episode_lengths) <= 512


def test_gazebo_is_served_and_the_exit_of_the_node_is_an_error():
    require_gazebo()
    with (
        run_env_node("gazebo", "dyret-balance", "--sim", "gazebo", "--worlds", "3") as (node_name, process),
        open_client(node_name) as env,
    ):
        assert env.setup.options == make_setup("dyret-balance", sim="gazebo").options
        env.reset()
        *_, info = env.step(np.zeros_like(ACTIONS[0]))
        assert info["score"] == pytest.approx(0.5, abs=0.02)
        process.terminate()
        assert process.wait() == 0
        with pytest.raises(WorkerLostError, match="has ended"):
            env.step(ACTIONS[0])
