display_information:
  name: sayso
  description: An agent that acts only on your say-so
features:
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: sayso
    always_online: true
oauth_config:
  scopes:
    bot:
      - chat:write
      - users:read
      - files:read
      - files:write
      - reactions:write
      - im:history
      - mpim:history
      - channels:history
      - groups:history
      - usergroups:read
      - channels:read
      - groups:read
settings:
  event_subscriptions:
    bot_events:
      - message.im
      - message.mpim
      - message.channels
      - message.groups
      - subteam_members_changed
      - subteam_updated
      - user_change
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  token_rotation_enabled: false
