# Fills a new Redmine with issues and wiki pages. Each text is over 2 KiB, since Redmine caches no shorter one.
Redmine::DefaultData::Loader.load('en')
Setting.cache_formatted_text = '1'
Setting.text_formatting = 'textile'
Setting.login_required = '0'
Setting.notified_events = []

chance = Random.new(1)
words = %w[river stone harbour winter market *bridge* valley _engine_ letter garden @island@ signal north copper field]
prose = ->(count) { Array.new(count) { words.sample(random: chance) }.join(' ') }
text = lambda do
  Array.new(6) { |n| "h2. Part #{n}\n\n#{prose.(80)}\n\n* #{prose.(8)}\n* #{prose.(8)}\n\n|#{prose.(2)}|#{n}|\n" }.join("\n")
end

User.current = author = User.find_by!(admin: true)
project = Project.create!(name: 'Atlas', identifier: 'atlas', is_public: true, trackers: Tracker.all,
                          enabled_module_names: %w[issue_tracking wiki])
wiki = project.reload.wiki
(1..50).each do |n|
  Issue.create!(project: project, tracker: Tracker.first, author: author, subject: prose.(5), description: text.())
  WikiPage.create!(wiki: wiki, title: "Page_#{n}", content: WikiContent.new(text: text.(), author: author))
end
