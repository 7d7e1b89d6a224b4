<!-- A three-joint arm with position servos. It reaches 0.55 m from its shoulder. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <visual>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.4 0.4 0.4"/>
    <quality shadowsize="1024"/>
  </visual>

  <default>
    <joint armature="0.02" damping="0.5" frictionloss="0.02"/>
    <geom type="capsule" rgba="0.92 0.55 0.15 1"/>
    <position kp="60" kv="3" forcerange="-12 12"/>
  </default>

  <worldbody>
    <light pos="0.6 -0.4 2" dir="-0.3 0.2 -1" diffuse="0.4 0.4 0.4"/>
    <camera name="side" pos="1.05 -0.75 0.85" xyaxes="0.64 0.77 0 -0.36 0.3 0.88"/>
    <geom name="table" type="plane" size="3 3 0.1" rgba="0.88 0.9 0.93 1"/>
    <body name="goal" mocap="true" pos="0.3 0 0.3">
      <geom type="sphere" size="0.025" rgba="0.1 0.7 0.3 0.6" contype="0" conaffinity="0"/>
    </body>

    <body name="column" gravcomp="1">
      <joint name="turn" axis="0 0 1" range="-1.7 1.7"/>
      <geom type="cylinder" fromto="0 0 0.005 0 0 0.2" size="0.045" mass="1" rgba="0.25 0.28 0.33 1"/>
      <body name="upper_arm" pos="0 0 0.2" gravcomp="1">
        <joint name="shoulder" axis="0 -1 0" range="-0.3 1.9"/>
        <geom fromto="0 0 0 0.3 0 0" size="0.028" mass="0.6"/>
        <body name="forearm" pos="0.3 0 0" gravcomp="1">
          <joint name="elbow" axis="0 -1 0" range="-2.5 0"/>
          <geom fromto="0 0 0 0.23 0 0" size="0.018" mass="0.4"/>
          <site name="tip" pos="0.25 0 0" size="0.015" rgba="0.25 0.28 0.33 1"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="turn"/>
    <position joint="shoulder"/>
    <position joint="elbow"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 1.1 -1.4" ctrl="0 1.1 -1.4"/>
  </keyframe>
</mujoco>
