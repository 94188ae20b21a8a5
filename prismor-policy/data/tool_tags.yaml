# The built-in tier: the tags of well-known tools, by name or glob.
untrusted_content:
  - WebFetch
  - WebSearch
  - web_fetch
  - web_search
  - google_web_search
  - mcp__*__read_email
  - mcp__*__list_emails
  - mcp__*__read_calendar
  - mcp__*__get_issue
  - mcp__*__read_channel
  - mcp__*__read_document
  - mcp__*__navigate
  - mcp__*__read_page
  - mcp__*__get_page_text
  - mcp__*__get_message
  - mcp__*__get_thread
  - mcp__*__search_threads
  - mcp__*__list_comments
  - mcp__*__*fetch*
  - mcp__*__*scrape*
critical_action:
  - mcp__*__send_email
  - mcp__*__post_message
  - mcp__*__create_pull_request
  - mcp__*__upload_file
  - mcp__*__execute_sql
  - mcp__*__*delete*
  - mcp__*__*create*
