{
 "rosbag2_bagfile_information": {
  "starting_time": {
   "nanoseconds_since_epoch": 1000000
  },
  "duration": {
   "nanoseconds": 2423000000
  },
  "message_count": 3718,
  "version": 9,
  "storage_identifier": "mcap",
  "ros_distro": "jazzy",
  "compression_format": "",
  "compression_mode": "",
  "custom_data": null,
  "relative_file_paths": [
   "bag_0.mcap"
  ],
  "files": [
   {
    "path": "bag_0.mcap",
    "starting_time": {
     "nanoseconds_since_epoch": 1000000
    },
    "duration": {
     "nanoseconds": 2423000000
    },
    "message_count": 3718
   }
  ],
  "topics_with_message_count": [
   {
    "topic_metadata": {
     "name": "/policy",
     "type": "std_msgs/msg/String",
     "serialization_format": "cdr",
     "offered_qos_profiles": [],
     "type_description_hash": "RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18"
    },
    "message_count": 1
   },
   {
    "topic_metadata": {
     "name": "/joint_states",
     "type": "sensor_msgs/msg/JointState",
     "serialization_format": "cdr",
     "offered_qos_profiles": [],
     "type_description_hash": "RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e"
    },
    "message_count": 2424
   },
   {
    "topic_metadata": {
     "name": "/joint_targets",
     "type": "sensor_msgs/msg/JointState",
     "serialization_format": "cdr",
     "offered_qos_profiles": [],
     "type_description_hash": "RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e"
    },
    "message_count": 665
   },
   {
    "topic_metadata": {
     "name": "/joint_gains",
     "type": "sensor_msgs/msg/JointState",
     "serialization_format": "cdr",
     "offered_qos_profiles": [],
     "type_description_hash": "RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e"
    },
    "message_count": 603
   },
   {
    "topic_metadata": {
     "name": "/command",
     "type": "geometry_msgs/msg/TwistStamped",
     "serialization_format": "cdr",
     "offered_qos_profiles": [],
     "type_description_hash": "RIHS01_5f0fcd4f81d5d06ad9b4c4c63e3ea51b82d6ae4d0558f1d475229b1121db6f64"
    },
    "message_count": 1
   },
   {
    "topic_metadata": {
     "name": "/diagnostics",
     "type": "diagnostic_msgs/msg/DiagnosticArray",
     "serialization_format": "cdr",
     "offered_qos_profiles": [],
     "type_description_hash": "RIHS01_5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e"
    },
    "message_count": 6
   },
   {
    "topic_metadata": {
     "name": "/goal_in_use",
     "type": "sensor_msgs/msg/JointState",
     "serialization_format": "cdr",
     "offered_qos_profiles": [],
     "type_description_hash": "RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e"
    },
    "message_count": 2
   },
   {
    "topic_metadata": {
     "name": "/actions",
     "type": "sensor_msgs/msg/JointState",
     "serialization_format": "cdr",
     "offered_qos_profiles": [],
     "type_description_hash": "RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e"
    },
    "message_count": 16
   }
  ]
 }
}