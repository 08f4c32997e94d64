# What only a person can know about {{ name }}. evalkit measures the rest of the model card.
# Every key is optional, and takes plain text or, in most cases, a list:
#
#   summary: >
#     Text of any length, which may hold colons: like this.
#   caveats:
#     - One point.
#     - Another.
{% for key, question in questions.items() %}

# {{ question.prompt }}
{{ key }}:
{% endfor %}
