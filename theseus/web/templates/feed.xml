<?xml version="1.0" encoding="utf-8"?>
{% import "macros.html" as macros %}
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ build_urn("feed/" ~ (agent or "")) }}</id>
  <title type="text">{{ agent or "All agents" }} · Theseus</title>
  <updated>{{ updated }}</updated>
  <author><name>Theseus</name></author>
  <link rel="alternate" href="{{ origin }}{{ agent | agent_path if agent else "/" }}"/>
  {% for event in events %}
  {% set description = describe_event(event) %}
  <entry>
    <id>{{ build_urn(event.id) }}</id>
    <title type="text">{{ description.label }}: {{ description.subject or event.url | strip_scheme }}</title>
    <updated>{{ event.at | format_timestamp }}</updated>
    <category term="{{ event.agent }}"/>
    <link rel="alternate" href="{{ description.link or origin ~ "/events/" ~ event.id }}"/>
    <link rel="related" href="{{ origin }}/events/{{ event.id }}"/>
    <content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">
      {% for line in description.lines %}<p>{% for text, role in line %}{{ macros.diff_chunk(role, text) }}{% endfor %}</p>{% endfor %}
    </div></content>
  </entry>
  {% endfor %}
</feed>
