<?xml version="1.0" encoding="UTF-8"?>
<Levels worldName="Samples">
  <Level1>
    <Description>The same level as format_1.toml</Description>
    <Tips />
    <BallStartingPosition X="200" Y="720" />
    <SquareStartingPosition X="400" Y="710" />
    <Collectibles>
      <Collectible X="700" Y="450" />
      <Collectible X="1100" Y="700" />
    </Collectibles>
    <BlackObstacles>
      <Obstacle X="700" Y="520" width="200" height="40" centered="true" />
    </BlackObstacles>
    <GreenObstacles>
      <Obstacle X="900" Y="400" width="40" height="360" centered="false" />
    </GreenObstacles>
    <YellowObstacles>
      <Obstacle X="100" Y="300" width="160" height="20" />
    </YellowObstacles>
    <GreenElevators />
    <Medals>
      <Medal star="*" minvalue="0" />
    </Medals>
    <TimeLimit value="60" />
  </Level1>
  <Level2>
    <BallStartingPosition X="200" Y="720" />
    <Collectibles>
      <Collectible X="700" Y="450" />
    </Collectibles>
    <GreenElevators>
      <Elevator width="200" height="40" startX="500" startY="700" endX="500" endY="300" />
    </GreenElevators>
  </Level2>
  <Level3>
    <BallStartingPosition X="-1000" Y="-5000" />
    <SquareStartingPosition X="300" Y="722" />
    <Collectibles>
      <Collectible X="700" Y="700" />
    </Collectibles>
  </Level3>
</Levels>
