# The paper's own priors. Needs the extras daclip and iqa; see docs/nun.md for their cost and terms.
_base_ = './nun_pvtv2_cod10k-combined.py'
model = dict(
    prompt=dict(_delete_=True, type='DACLIPPrompt'),
    prompt_every='iteration',
    quality=dict(_delete_=True, type='PyIQAQuality', metrics=('topiq_nr', 'musiq', 'qalign')),
)
