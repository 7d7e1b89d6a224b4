<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS over Wi-Fi. See docs/fleet.md for measurements. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="ddpg_ros_participant" is_default_profile="true">
    <rtps>
      <!-- One lost IP fragment loses a whole datagram, so datagrams must fit in one packet. A transport's
           maxMessageSize would also drop the larger datagrams that the robot's drivers send. -->
      <propertiesPolicy>
        <properties>
          <property>
            <name>fastdds.max_message_size</name>
            <value>1400</value>
          </property>
        </properties>
      </propertiesPolicy>
      <!-- A policy is a burst of hundreds of packets. The kernel caps these at net.core.*mem_max. -->
      <sendSocketBufferSize>4194304</sendSocketBufferSize>
      <listenSocketBufferSize>4194304</listenSocketBufferSize>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>

  <!-- A reader requests lost samples only after a heartbeat, which by default is sent every 3 s. -->
  <data_writer profile_name="ddpg_ros_writer" is_default_profile="true">
    <times>
      <heartbeatPeriod><sec>0</sec><nanosec>50000000</nanosec></heartbeatPeriod>
    </times>
  </data_writer>
</profiles>
