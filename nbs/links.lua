-- Links are written to work in the repository. On the site, the contents of nbs/ lie at the top.
local function on_site(target)
  if target:match("^%a+:") then
    return target
  end
  target = target:gsub("^nbs/", ""):gsub("^%.%./nbs/", "../")
  return (target:gsub("^%.%./([%./]+docs/)", "%1"):gsub("^%.%./([%./]+CONTRIBUTING)", "%1"))
end

function Link(link)
  link.target = on_site(link.target)
  return link
end

-- A Markdown page starts with its title as a heading, which the site shows already.
function Pandoc(page)
  local first = page.blocks[1]
  if not page.meta.title and first and first.t == "Header" and first.level == 1 then
    page.meta.title = first.content
    page.blocks:remove(1)
  end
  return page
end
