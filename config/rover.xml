<!-- A differential-drive robot of 0.15 m radius with a lidar, in a 5 m room with eight obstacles. -->
<mujoco model="rover">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <visual>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.4 0.4 0.4"/>
    <quality shadowsize="1024"/>
  </visual>

  <default>
    <velocity kv="0.3" forcerange="-0.6 0.6"/>
    <default class="wall"><geom type="box" rgba="0.55 0.58 0.63 1"/></default>
    <default class="post"><geom type="cylinder" size="0.2 0.2" pos="0 0 0.2" rgba="0.3 0.42 0.62 1"/></default>
    <default class="crate"><geom type="box" size="0.18 0.18 0.2" pos="0 0 0.2" rgba="0.3 0.42 0.62 1"/></default>
    <default class="wheel">
      <joint axis="0 1 0" armature="0.002"/>
      <geom type="ellipsoid" size="0.05 0.015 0.05" mass="0.1" rgba="0.15 0.15 0.15 1"/>
    </default>
    <default class="caster"><geom type="sphere" size="0.02" mass="0.02" condim="1" priority="1"/></default>
  </default>

  <worldbody>
    <light pos="2 -3 8" dir="-0.25 0.35 -1" diffuse="0.4 0.4 0.4" directional="true"/>
    <camera name="above" pos="0 -3.3 6.1" xyaxes="1 0 0 0 0.9 0.44"/>
    <geom name="floor" type="plane" size="9 9 0.1" rgba="0.88 0.9 0.93 1"/>
    <geom class="wall" pos="2.55 0 0.2" size="0.05 2.6 0.2"/>
    <geom class="wall" pos="-2.55 0 0.2" size="0.05 2.6 0.2"/>
    <geom class="wall" pos="0 2.55 0.2" size="2.5 0.05 0.2"/>
    <geom class="wall" pos="0 -2.55 0.2" size="2.5 0.05 0.2"/>
    <body name="obstacle0" mocap="true" pos="-1.75 2 0"><geom class="crate"/></body>
    <body name="obstacle1" mocap="true" pos="-1.25 2 0"><geom class="post"/></body>
    <body name="obstacle2" mocap="true" pos="-0.75 2 0"><geom class="crate"/></body>
    <body name="obstacle3" mocap="true" pos="-0.25 2 0"><geom class="post"/></body>
    <body name="obstacle4" mocap="true" pos="0.25 2 0"><geom class="crate"/></body>
    <body name="obstacle5" mocap="true" pos="0.75 2 0"><geom class="post"/></body>
    <body name="obstacle6" mocap="true" pos="1.25 2 0"><geom class="crate"/></body>
    <body name="obstacle7" mocap="true" pos="1.75 2 0"><geom class="post"/></body>
    <body name="goal" mocap="true" pos="2 0 0">
      <site type="cylinder" size="0.25 0.003" rgba="0.1 0.7 0.3 1"/>
    </body>

    <body name="base_link" pos="0 0 0.05">
      <freejoint/>
      <geom type="cylinder" size="0.15 0.03" pos="0 0 0.01" mass="2" rgba="0.92 0.55 0.15 1"/>
      <geom class="caster" pos="0.12 0 -0.0295"/>
      <geom class="caster" pos="-0.12 0 -0.0295"/>
      <site name="nose" type="box" size="0.05 0.02 0.005" pos="0.09 0 0.04" rgba="0.15 0.15 0.15 1"/>
      <site name="lidar" type="cylinder" size="0.035 0.02" pos="0 0 0.1" rgba="0.15 0.15 0.15 1"/>
      <site name="imu"/>
      <body name="left_wheel" pos="0 0.12 0" childclass="wheel"><joint name="left"/><geom/></body>
      <body name="right_wheel" pos="0 -0.12 0" childclass="wheel"><joint name="right"/><geom/></body>
    </body>
  </worldbody>

  <actuator>
    <velocity joint="left"/>
    <velocity joint="right"/>
  </actuator>
</mujoco>
