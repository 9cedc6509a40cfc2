"""The studies by name. Each is imported only when it is used."""

from jointloop.utils.registry import Registry, RegistryEntry

STUDIES = Registry(
    "study",
    {
        "dyret": RegistryEntry(
            "jointloop.studies.dyret:DyretStudy", "the six algorithms of the DyRET thesis, compared on one task"
        ),
        "sweep": RegistryEntry("jointloop.studies.sweep:SweepStudy", "a grid over the joint law's free coefficients"),
        "explore": RegistryEntry(
            "jointloop.studies.explore:ExploreStudy", "the exploration of an untrained policy in each action space"
        ),
        "init": RegistryEntry(
            "jointloop.studies.init:InitStudy", "training after imitating another action space's untrained policy"
        ),
        "capacity": RegistryEntry(
            "jointloop.studies.capacity:CapacityStudy", "distillation of one policy into other action spaces"
        ),
        "timing": RegistryEntry(
            "jointloop.studies.timing:TimingStudy", "policy rates, with the torque held or recomputed"
        ),
        "advise": RegistryEntry(
            "jointloop.studies.advise:AdviseStudy", "the best action space and gains within a time budget"
        ),
        "cloning": RegistryEntry("jointloop.studies.cloning:CloningStudy", "behaviour cloning at each gain setting"),
        "noise": RegistryEntry(
            "jointloop.studies.noise:NoiseStudy", "open-loop replay under action noise, at each gain setting"
        ),
        "shaping": RegistryEntry(
            "jointloop.studies.shaping:ShapingStudy",
            "reinforcement learning at each gain setting, before and after `tune`",
        ),
        "impedance": RegistryEntry(
            "jointloop.studies.impedance:ImpedanceStudy", "the closed-loop stiffness of a policy, at each gain setting"
        ),
        "transfer": RegistryEntry(
            "jointloop.studies.transfer:TransferStudy", "record, fit, train, deploy and compare, at each gain setting"
        ),
    },
)
