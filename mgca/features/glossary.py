"""What some well-known actions look like, for `text: described`. A language model wrote these."""

from mgca.data.names import name_key

_LISTED = """
apply eye makeup: applying eye makeup with a small brush, a close-up of a face
apply lipstick: applying lipstick to the lips, a close-up of a face
archery: archery, drawing a bow and shooting an arrow
baby crawling: a baby crawling on the floor
balance beam: a gymnast performing on a balance beam
band marching: a marching band in uniform playing in a parade
baseball pitch: a baseball pitcher throwing a pitch from the mound
basketball: shooting a basketball at the hoop
basketball dunk: a basketball player dunking in a game
billiards: striking a ball with a cue on a pool table
cartwheel: a gymnast turning a cartwheel on the hands
catch ball: catching a ball with the hands
clap: clapping hands
clean and jerk: a weightlifter raising a barbell overhead
cliff diving: diving from a high cliff into the water
climb stairs: walking up a flight of stairs
cricket bowling: a cricket bowler running in and bowling the ball
cricket shot: a cricket batsman hitting the ball with a bat
cycling: a cyclist riding a bicycle
dancing: a dancer moving to music
diving: diving from a springboard into a pool
fencing: a fencer in a mask lunging with a sword
frisbee catch: catching a flying frisbee on a field
golf: a golfer swinging a club
golf swing: swinging a golf club
hammer throw: an athlete spinning in a cage to throw the hammer
high jump: an athlete jumping backwards over a high bar onto a mat
horse racing: a jockey riding a galloping horse
javelin throw: an athlete running up and throwing a javelin
juggling: a juggler tossing several balls in the air
kick ball: kicking a soccer ball
long jump: an athlete sprinting and jumping into a sand pit
meditation: sitting cross-legged in the lotus position
pole vault: an athlete vaulting over a bar with a long pole
pour: pouring liquid into a glass
pull up: doing pull-ups on a bar
push: pushing a heavy object or a cart
rock climbing: a climber scaling a rock face
rowing: rowing a boat with oars
running: a runner in full stride
shoot gun: aiming and shooting a gun
shot put: an athlete pushing a heavy metal ball from the shoulder
skiing: a skier going down a slope on skis
soccer penalty: a soccer player taking a penalty kick at the goal
swimming: a swimmer doing strokes in the water
swing baseball bat: a batter swinging a baseball bat
tennis swing: a tennis player swinging a racket on a court
throw discus: an athlete spinning and throwing a discus
volleyball spiking: a volleyball player jumping to spike the ball over the net
weight lifting: a weightlifter holding a barbell overhead
wrestling: two wrestlers grappling with each other
yo yo: doing tricks with a yo-yo
"""
GLOSSARY = {
    name_key(name): text for name, text in (line.split(": ") for line in _LISTED.strip().splitlines())
}
