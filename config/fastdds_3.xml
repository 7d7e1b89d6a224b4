<?xml version="1.0" encoding="UTF-8"?>
<!-- The nodes' default profile on Fast DDS 3 (Kilted and later). fastdds_2.xml has the same settings. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="ddpg_ros_participant" is_default_profile="true">
    <rtps>
      <!-- A policy is a burst of packets. The kernel caps these at net.core.*mem_max. -->
      <sendSocketBufferSize>4194304</sendSocketBufferSize>
      <listenSocketBufferSize>4194304</listenSocketBufferSize>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>

  <!-- A reader requests a lost command only after a heartbeat, which by default comes every 3 s. -->
  <data_writer profile_name="ddpg_ros_writer" is_default_profile="true">
    <times>
      <heartbeat_period><sec>0</sec><nanosec>50000000</nanosec></heartbeat_period>
    </times>
  </data_writer>
</profiles>
